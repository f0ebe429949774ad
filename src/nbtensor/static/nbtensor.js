var S=class extends Error{kind;constructor(e,t){super(t),this.kind=e}get final(){return["gone","expired","dead"].includes(this.kind)}};var W=600,ge=15e3,be=3e3,ye=4,E="no longer live: the kernel has stopped or restarted",P=class{dead;#s;#i;#t=Math.random().toString(36).slice(2);#n=new Map;#o=0;constructor(e,t){this.#s=e;let o=e.widget_manager?.kernel??void 0;this.#i=o;let i=new AbortController;this.dead=i.signal;let a=()=>{i.abort();for(let s of this.#n.values())s({error:{kind:"dead",message:E}})},r=()=>{(o?.isDisposed||/restarting|dead/.test(o?.status??""))&&a()};e.on("msg:custom",s=>this.#n.get(s.id??s.welcome??"")?.(s)),e.on("comm_live_update",a);for(let s of[o?.statusChanged,o?.disposed])s?.connect(r),t.addEventListener("abort",()=>s?.disconnect(r))}get#e(){return this.#i?.status==="busy"}greet(){return new Promise(e=>{let t=0,o=()=>{t>0&&this.#e||(++t===ye&&clearInterval(i),this.#s.send({hello:this.#t}))},i=setInterval(o,be);this.#n.set(this.#t,()=>{clearInterval(i),this.#n.delete(this.#t),e()}),o()})}link(e,t=Promise.resolve()){return{request:(o,i={},a)=>this.#l({view:e,method:o,params:i},t,a)}}#l(e,t,o){if(this.dead.aborted)return Promise.reject(new S("dead",E));let i=`${this.#t}-${++this.#o}`;return new Promise((a,r)=>{let s=0,l=setInterval(()=>{o?.(this.#e?"waiting: the kernel is busy":"waiting for the kernel"),s=this.#e?0:s+W,!(s<ge)&&c({error:{kind:"silent",message:"the kernel is not answering"}})},W),c=({result:d,error:h})=>{clearInterval(l),this.#n.delete(i),h?r(new S(h.kind,h.message)):a(d)};this.#n.set(i,c),t.then(()=>this.#n.has(i)&&this.#s.send({id:i,...e}))})}};function D(n,e,t,o){let i=n.greet(),a=new WeakSet,r=new WeakMap,s=new Set,l=new IntersectionObserver(m=>{for(let{target:f,isIntersecting:y}of m){let g=/\bnbt-view-(\d+)/.exec(f.className)?.[1];if(!(!y||!g||r.has(f))){l.unobserve(f),r.set(f,t(f,n.link(g,i)));for(let v of s)v.deref()||s.delete(v);s.add(new WeakRef(f))}}},{rootMargin:"200px"}),c=document.getElementsByClassName(e),d=()=>{for(let m of c)a.has(m)||l.observe(m),a.add(m)},h=0,p=new MutationObserver(()=>{h||=window.setTimeout(()=>{h=0,d()},30)});p.observe(document.body,{childList:!0,subtree:!0}),d();let b=m=>{clearTimeout(h),p.disconnect(),l.disconnect();for(let f of s){let y=f.deref();y&&r.get(y)?.stop(m)}s.clear()};n.dead.addEventListener("abort",()=>b(E)),o.addEventListener("abort",()=>b())}function j(n,e,t,o){e.innerHTML=t;let i=e.firstElementChild;if(i.style.color="var(--jp-content-font-color1, inherit)",!i.classList.contains("nbt-can-live"))return;let a=o(i,n.link("")),r=new AbortController;return n.dead.addEventListener("abort",()=>a.stop(E),{signal:r.signal}),()=>{r.abort(),a.stop()}}var Y=`.row {
  display: flex;
  flex-wrap: wrap;
  align-items: center;
  gap: 2px 10px;
}

.small {
  font-size: 11px;
  line-height: 16px;
}

.muted {
  opacity: 0.65;
}

.warning {
  color: #b47300;
}

code {
  font:
    11px / 16px Menlo,
    Consolas,
    monospace;
}

.beside {
  display: flex;
  flex-wrap: wrap;
  align-items: flex-start;
  gap: 4px 24px;
}

slot[name="drawing"] {
  display: block;
  min-width: 0;
  margin-top: 9px;
}

.slice > .row {
  max-width: 400px;
  margin-bottom: 3px;
  gap: 3px 5px;
}

.pane {
  position: relative;
  display: flex;
  gap: 5px;
  margin: 2px 0;
}

.scale {
  display: flex;
  gap: 5px;
}

/* The pane grows as it zooms, and its scale with it. */
.scale > * {
  min-height: 100%;
}

canvas {
  flex: none;
  cursor: crosshair;
  outline-offset: 1px;
  user-select: none;
}

canvas.zoomed {
  touch-action: none;
}

canvas.zoomed:active {
  cursor: grabbing;
}

canvas.outdated {
  opacity: 0.35;
  transition: opacity 0.1s 0.15s;
}

.readout {
  position: absolute;
  z-index: 1;
  transform: translateY(calc(-100% - 4px));
  padding: 3px 8px;
  border: 1px solid rgba(128, 128, 128, 0.4);
  border-radius: 6px;
  background: var(--jp-layout-color1, Canvas);
  box-shadow: 0 2px 6px rgba(0, 0, 0, 0.15);
  font-size: 11px;
  line-height: 16px;
  white-space: nowrap;
  pointer-events: none;
}

.readout code {
  font-size: 12px;
}

.readout div {
  opacity: 0.65;
}

button,
.stepper {
  padding: 0 7px;
  border: 1px solid rgba(128, 128, 128, 0.35);
  border-radius: 5px;
  background: none;
  color: inherit;
  font: inherit;
  font-size: 12px;
  line-height: 17px;
}

button {
  cursor: pointer;
}

button:hover {
  background: rgba(128, 128, 128, 0.15);
}

button:disabled {
  opacity: 0.5;
}

.stepper {
  display: inline-flex;
  align-items: center;
  padding-right: 1px;
}

.stepper button {
  padding: 0 4px;
  border: 0;
}

input {
  padding: 0;
  border: 0;
  background: none;
  color: inherit;
  font: inherit;
  font-weight: 600;
  text-align: center;
  appearance: textfield;
}

input::-webkit-inner-spin-button {
  appearance: none;
}

.zoom {
  display: inline-flex;
  gap: 3px;
  opacity: 0.5;
  transition: opacity 0.15s;
}

.zoom button {
  font-size: 11px;
  line-height: 14px;
}

.zoom:focus-within,
.zoom:hover {
  opacity: 1;
}

progress {
  width: 120px;
  accent-color: #5b8fc9;
}

:is(div, span, code, slot, progress)[hidden] {
  display: none;
}
`;function u(n,e={},...t){let o=document.createElement(n);for(let[i,a]of Object.entries(e))o.setAttribute(i,a);return o.append(...t),o}function w(n,e,t){let o=u("button",{type:"button","aria-label":e,title:e},n);return o.addEventListener("click",t),o}function T(n,e,t){Object.assign(n,{role:"button",tabIndex:0,title:e}),n.style.cursor="pointer",n.dataset.lmSuppressShortcuts="",n.addEventListener("click",t),n.addEventListener("keydown",o=>{o.key!=="Enter"&&o.key!==" "||(o.preventDefault(),t())})}var A;function M(n,...e){A||(A=new CSSStyleSheet,A.replaceSync(Y));let t=n.attachShadow({mode:"open"});return t.adoptedStyleSheets=[A],t.append(...e),t.addEventListener("focusin",()=>n.setAttribute("data-lm-suppress-shortcuts","")),t.addEventListener("keydown",o=>{o.key==="Escape"&&n.closest(".jp-Cell")?.focus()}),n}function ve(n="",e=""){return typeof n=="number"&&typeof e=="number"?n-e:String(n).localeCompare(String(e),void 0,{numeric:!0})}function G(n,e,t,o){let i=[...n.querySelectorAll(".nbt-sort")],a=[...n.querySelectorAll(".nbt-row")].map((c,d)=>({row:c,keys:e[d]})),r=u("span",{"aria-hidden":"true"}),s=()=>t.get(o),l=()=>{let c=s();if(!c)return;let{column:d,descending:h}=c;a.sort((p,b)=>ve(p.keys?.[d],b.keys?.[d])*(h?-1:1)),n.append(...a.map(({row:p})=>p)),r.textContent=h?" \u25BE":" \u25B4",i[d]?.append(r)};i.forEach((c,d)=>{T(c,`sort by ${c.textContent}`,()=>{let h=s(),p=typeof e[0]?.[d]=="number",b=h?.column===d?!h.descending:p;t.set(o,{column:d,descending:b}),l()})}),l()}function U(n,e){let t=w("refresh","refresh",async()=>{t.disabled=!0,n.choices.set("refreshed",!0),await n.reopen("refresh"),t.disabled=!1}),o=M(u("span",{style:"margin-left:auto"}),t);n.card.querySelector(".nbt-head")?.append(o),n.choices.delete("refreshed")&&t.focus({preventScroll:!0}),n.card.querySelectorAll(".nbt-table").forEach((i,a)=>{G(i,e.tables[a]??[],n.choices,`sort ${a}`)})}function I(n,e,t){let o=u("input",{type:"number",min:"0",max:String(e-1),"aria-label":n,style:`width:${String(e-1).length+.4}ch`}),i=-1,a=l=>t((i+l+e)%e);return o.addEventListener("input",()=>{o.value&&o.validity.valid&&t(o.valueAsNumber)}),o.addEventListener("change",()=>{let l=Math.max(0,Math.min(e-1,Math.round(o.valueAsNumber)));o.value=String(Number.isNaN(l)?i:l),t(o.valueAsNumber)}),{element:u("span",{class:"stepper"},u("span",{class:"muted"},n),w("\u25C2",`previous on ${n}`,()=>a(-1)),o,w("\u25B8",`next on ${n}`,()=>a(1))),show:l=>{l!==i&&(o.value=String(l)),i=l}}}function F(n){let e=u("progress",{max:"1",value:"0",hidden:"","aria-label":"values read"}),t,o=a=>{t=a?Symbol():void 0,e.hidden=!a,i.textContent=i.ariaLabel=i.title=a?"stop":"read all"},i=w("read all","read all",async()=>{o(!t);let a=t;for(let r=!0;a&&t===a;r=!1){let s=await n.ask("finish",{restart:r});if(!s)return o(!1);if(e.value=s.progress,s.done)return n.reopen()}});return u("span",{class:"row"},i,e)}function X(n){let e=new Map;for(let t of n.card.querySelectorAll("details")){let o=/\bnbt-child-(\w+)/.exec(t.className)?.[1];if(!o)continue;let i,a=()=>(t.open=!0,t.style.flexBasis="100%",i??=n.child(t.lastElementChild,o),i);t.addEventListener("toggle",()=>{t.open?a():t.style.flexBasis=""}),t.open&&a(),e.set(o,a)}return e}function J(n,e){let t=u("div",{class:"nbt-opened"}),o=u("div"),i,a=()=>{i?.child.stop(),i=void 0,t.remove()},r=c=>(i?.number!==c&&(i={number:c,child:n.child(o,String(c))}),s.show(c),t.isConnected||n.card.append(t),i.child),s=I("sequence",e,r),l=u("div",{class:"row"},s.element,w("close","close",a));return t.append(M(u("div",{style:"margin:6px 0 2px"}),l),o),r}var O=(n,e,t)=>Math.max(e,Math.min(t,n)),L=class{size;homePool;#s;#i;#t;scale;start=0;constructor(e,t,o,i,a){this.size=e,this.homePool=t,this.#s=o/(Math.ceil(e/t)*t),this.#i=a,this.#t=i,this.scale=this.homeScale}get homeScale(){return Math.min(this.#s,this.#t/this.size)}get atHome(){return this.scale<=this.homeScale}get pixels(){return Math.max(1,Math.min(Math.round(this.size*this.scale),this.#t))}toPixel(e){return(e-this.start)*this.scale}indexAt(e){return O(Math.floor(this.start+e/this.scale),0,this.size-1)}setRoom(e){let t=this.atHome?0:this.scale;this.#t=e,this.zoom(t,0)}zoom(e,t){let o=this.start+t/this.scale;this.scale=O(e,this.homeScale,this.#i),this.moveTo(o-t/this.scale)}moveTo(e){this.start=O(e,0,Math.max(0,this.size-this.#t/this.scale))}centre(e){this.moveTo(Math.round(e+.5-this.pixels/this.scale/2))}get whole(){return{start:0,stop:this.size,pool:this.homePool}}stretch(e){if(this.atHome)return this.whole;let t=this.scale>=1?1:Math.min(this.homePool,Math.ceil(2/this.scale)),o=this.pixels/this.scale,i=Math.floor(Math.max(0,this.start-o*e)/t),a=Math.ceil((this.start+o*(1+e))/t-1e-9);return{start:i*t,stop:Math.min(this.size,a*t),pool:t}}isCoveredBy(e){let t=this.stretch(0);return e.pool===t.pool&&e.start<=t.start&&e.stop>=t.stop}},k=({start:n,stop:e,pool:t})=>Math.ceil((e-n)/t);function Q(n,e){let t,o=!1,i=r=>{let{left:s,top:l}=n.getBoundingClientRect();return[r.clientX-s,r.clientY-l]};n.addEventListener("pointerdown",r=>{r.button===0&&(n.setPointerCapture(r.pointerId),t=i(r),o=!0)}),n.addEventListener("pointermove",r=>{let[s,l]=i(r);t&&(e.panBy(t[0]-s,t[1]-l),t=[s,l]),e.pointAt(t?void 0:[s,l])}),n.addEventListener("lostpointercapture",()=>{t=void 0}),n.addEventListener("pointerleave",()=>{o=!1,e.pointAt()}),n.addEventListener("dblclick",r=>{r.stopPropagation(),e.zoomBy(r.shiftKey?1/4:4,...i(r))}),n.addEventListener("wheel",r=>{if(!(o||r.ctrlKey||r.metaKey))return;r.preventDefault();let s=r.deltaY*(r.deltaMode?30:1);e.zoomBy(2**(-Math.max(-40,Math.min(40,s))/60),...i(r))},{passive:!1});let a={ArrowLeft:()=>e.panBy(-48,0),ArrowRight:()=>e.panBy(48,0),ArrowUp:()=>e.panBy(0,-48),ArrowDown:()=>e.panBy(0,48),"+":()=>e.zoomBy(2),"=":()=>e.zoomBy(2),"-":()=>e.zoomBy(1/2),0:()=>e.reset()};n.addEventListener("keydown",r=>{let s=r.ctrlKey||r.metaKey||r.altKey?void 0:a[r.key];s&&(r.preventDefault(),r.stopPropagation(),s())})}function z(n){let e=!1,t=!1,o=async()=>{e=!0;try{do t=!1,await n();while(t)}finally{e=!1}};return()=>{e?t=!0:o()}}var V="#5b8fc9",Z=8,te="11px Menlo, Consolas, monospace";function _(n,e){return[n.toPixel(e.start),k(e)*e.pool*n.scale]}function H(n,e,t){return n.toPixel(e.start+(t+.5)*e.pool)}function ne(n,e,t,o){n.beginPath(),n.arc(e,t,7,0,2*Math.PI);for(let[i,a]of[[4,"#fff"],[2,o]])n.lineWidth=i,n.strokeStyle=a,n.stroke()}function we(n,e,t){n.beginPath();for(let o=0;o<e+t;o+=6)n.moveTo(o,0),n.lineTo(o-t,t);n.lineWidth=.7,n.strokeStyle="#999",n.stroke()}function oe(n,e,t,o){n.imageSmoothingEnabled=!1;for(let r of e){let[[s,l],[c,d]]=[_(t,r.rows),_(o,r.columns)];n.clearRect(c,s,d,l),n.drawImage(r.picture,c,s,d,l)}n.globalCompositeOperation="destination-over",e.length&&we(n,o.pixels,t.pixels),n.globalCompositeOperation="source-over";let i=e.at(-1);if(!i)return;if(o.scale>=30&&t.scale>=14){Se(n,i,t,o);return}let a=k(i.columns);for(let[r,s]of i.rings){let l=H(t,i.rows,Math.floor(r/a));ne(n,H(o,i.columns,r%a),l,s)}}var ee=new WeakMap;function Me(n){let e=ee.get(n);if(!e){let{naturalWidth:t,naturalHeight:o}=n.picture,i=new OffscreenCanvas(t,o).getContext("2d");i?.drawImage(n.picture,0,0),e=i?.getImageData(0,0,t,o).data??new Uint8ClampedArray,ee.set(n,e)}return e}function Se(n,e,t,o){if(!e.short)return;let[i,a]=[k(e.columns),Me(e)];Object.assign(n,{font:te,textAlign:"center",textBaseline:"middle"}),e.short.forEach((r,s)=>{if(n.measureText(r).width>o.scale-2)return;let[l=0,c=0,d=0]=a.subarray(4*s,4*s+3);n.fillStyle=.3*l+.59*c+.11*d>140?"#111":"#fff";let h=H(t,e.rows,Math.floor(s/i));n.fillText(r,H(o,e.columns,s%i),h+.5)})}function se(n,e,t,o,i){let{low:a=[],high:r=[]}=e,s=e.columns.pool*o.scale,l=p=>H(o,e.columns,p),c=(p=0)=>t-Z-p*(t-2*Z);n.imageSmoothingEnabled=!1,n.globalAlpha=s>8?.45:1;let[d,h]=_(o,e.columns);n.drawImage(e.picture,d,0,h,t),n.globalAlpha=1,Object.assign(n,{fillStyle:V,strokeStyle:V,lineJoin:"round",font:te}),n.lineWidth=s<3?1:1.5;for(let p=0;p<r.length;p++){let b=p;if(!((r[p]??-1)<0)){for(;(r[b+1]??-1)>=0;)b++;n.beginPath();for(let m=p;m<=b;m++)n.lineTo(l(m),c(r[m]));for(let m=b;m>=p;m--)n.lineTo(l(m),c(a[m]));n.fill(),n.stroke();for(let m=p;m<=b&&(s>=8||p===b);m++)n.beginPath(),n.arc(l(m),c(r[m]),2.2,0,2*Math.PI),n.fill();p=b}}Object.assign(n,{fillStyle:i,textAlign:"center",textBaseline:"middle"}),e.short?.forEach((p,b)=>{if(s<30||n.measureText(p).width>s-2)return;let m=(r[b]??-1)<0?.5:r[b]??0;n.fillText(p,l(b),c(m)+(m>.5?12:-11))});for(let[p,b]of s<30?e.rings:[]){let[m=-1,f=-1]=[a[p],r[p]];ne(n,l(p),c(f<0?.5:f>=1-m?f:m),b)}}function ie(n,e,t,o){if(o.scale<5||t.scale<5)return;let[i,a]=[o.toPixel(e.column),t.toPixel(e.row)];for(let[r,s]of[[1.5,"#fff"],[.5,"#111"]])n.lineWidth=1,n.strokeStyle=s,n.strokeRect(i+r,a+r,o.scale-2*r,t.scale-2*r)}var Te=n=>({start:n,stop:n.map(e=>e+1)}),B=class{element=u("div",{class:"readout",role:"tooltip",hidden:""});#s;#i;#t;#n="";constructor(e,t){this.#s=t,this.#i=z(async()=>{let o=this.#t,i=o&&await e.ask("probe",o);if(!i||o!==this.#t)return;let[a,r]=[t(o),i.index&&t(Te(i.index))];if(!r)this.#o(a,i.text??"zoom in for values");else{let s=i.note??(r===a?"":`stands out in ${a}`);this.#o(`${r} = ${i.text}`,s)}})}show(e,t,o,i){let a=this.#s(e),r=`${a} ${t}`;this.element.hidden=!1,r!==this.#n&&(this.#n=r,this.#t=t===void 0?e:void 0,this.#o(t===void 0?a:`${a} = ${t}`,""),this.#t&&this.#i()),this.element.style.left=`${o}px`,this.element.style.top=`${i}px`,this.#e()}hide(){this.element.hidden=!0,this.#t=void 0,this.#n=""}#o(e,t){this.element.replaceChildren(u("code",{},e),...t?[u("div",{},t)]:[]),this.#e()}#e(){this.element.style.marginLeft="0";let e=this.element.getRootNode().host.getBoundingClientRect().right,t=this.element.getBoundingClientRect().right-e;this.element.style.marginLeft=`${-Math.max(0,t)}px`}};function N(n,e,t,o){return n?[o]:[...e,t,o]}async function re(n,e,t,o){let i=t.leading.map(l=>({start:l,stop:l+1,pool:1})),a=N(e,i,t.rows,t.columns),r=await n.ask("tile",{start:a.map(l=>l.start),stop:a.map(l=>l.stop),pool:a.map(l=>l.pool),height:[o]});if(!r)return;let s=new Image;return s.src=r.image,await s.decode(),{...r,...t,picture:s}}function ae({rows:n,columns:e},t,o){let i=(r,s)=>r>=s.start&&r<s.stop,a=(r,s)=>Math.floor((r-s.start)/s.pool);if(!(!i(t,n)||!i(o,e)))return a(t,n)*k(e)+a(o,e)}var le=25,Ee=64,Le=175,ce=.3,ke="Drag to pan. To zoom: double-click, Ctrl and the wheel, or the + and - keys.",R=class{element;caption=u("div");onChange=()=>{};drifted=!1;leading;#s=u("canvas",{tabindex:"0",role:"img","aria-label":ke});#i=u("div",{class:"scale"});#t;#n;#o;#e;#l;#c;#d;#p;#m;#r;#h=0;constructor(e,t,o,i,a){let[r,s]=o.size,[l,c]=[d=>t.at(d)??1,d=>o.pool.at(d)??1];this.#n=t.length===1,this.#o=this.#n?new L(1,1,r,r,r):new L(l(-2),c(-2),r,Math.max(r,Le),le),this.#e=new L(l(-1),c(-1),s,i,Ee),this.leading=t.slice(0,-2).fill(0),this.#t=new B(e,a),this.element=u("div",{class:"pane"},this.#s,this.#i,this.#t.element),this.#l=z(()=>this.#b(e)),Q(this.#s,this),this.#a()}get atHome(){return this.#o.atHome&&this.#e.atHome}get visible(){let[e,t]=[this.#o,this.#e].map(o=>({start:o.indexAt(0),stop:o.atHome?o.size:o.indexAt(o.pixels-.5)+1}));return this.#f(e,t)}setWidth(e){this.#e.setRoom(e),this.#a()}setLeading(e){String(e)!==String(this.leading)&&(this.leading=e,this.#r=void 0,this.#a())}jumpTo(e){this.setLeading(e.slice(0,-2)),this.#r={row:e.at(-2)??0,column:e.at(-1)??0},this.#m=void 0;for(let t of[this.#o,this.#e])t.zoom(1/0,0);this.#o.centre(this.#r.row),this.#e.centre(this.#r.column),this.#a()}zoomBy(e,t=this.#e.pixels/2,o=this.#o.pixels/2){let[i,a]=[this.#o.scale,this.#e.scale],r=this.#n||i>=le,s=e*(r?a:Math.min(i,a));this.#o.zoom(s,o),this.#e.zoom(s,t),this.#a()}panBy(e,t){this.#o.moveTo(this.#o.start+t/this.#o.scale),this.#e.moveTo(this.#e.start+e/this.#e.scale),this.#a()}reset(){this.#r=void 0,this.zoomBy(0)}pointAt(e){this.#m=e,this.#u()}#f(e,t){let o=this.leading.map(i=>i+1);return{start:N(this.#n,this.leading,e.start,t.start),stop:N(this.#n,o,e.stop,t.stop)}}#g(e){return e?.leading===this.leading}async#b(e){let{atHome:t,leading:o}=this,i=t?this.#c:this.#d,[a,r]=[this.#o,this.#e],s=i&&a.isCoveredBy(i.rows)&&r.isCoveredBy(i.columns);if(e.signal.aborted||this.#g(i)&&s)return;let l={leading:o,rows:a.stretch(ce),columns:r.stretch(ce)},c=await re(e,this.#n,l,a.pixels);c&&(t?this.#c=c:this.#d=c,this.drifted||=c.drifted,this.#u())}#a(){this.#l(),this.#u()}#u(){this.#h||=requestAnimationFrame(()=>{this.#h=0,this.#y(),this.onChange()})}#y(){let[e,t,o]=[this.#o,this.#e,this.#s],i=[this.#c,this.atHome?void 0:this.#d],a=i.filter(d=>this.#g(d)),r=a.length?a:i.filter(d=>d!==void 0).slice(-1),s=r.at(-1),l=s&&e.isCoveredBy(s.rows)&&t.isCoveredBy(s.columns);o.classList.toggle("outdated",!a.length),o.classList.toggle("zoomed",!this.atHome),o.ariaBusy=String(!(a.length&&l)),o.width=Math.round(t.pixels*devicePixelRatio),o.height=Math.round(e.pixels*devicePixelRatio),o.style.width=`${t.pixels}px`,o.style.height=`${e.pixels}px`;let c=o.getContext("2d");!c||!s||(c.scale(devicePixelRatio,devicePixelRatio),this.#n?se(c,s,e.pixels,t,getComputedStyle(o).color):oe(c,r,e,t),s!==this.#p&&(this.#p=s,this.#i.innerHTML=s.scale,this.caption.innerHTML=s.caption),this.#x(c,a.length&&l?s:void 0))}#x(e,t){let[o,i,a]=[this.#o,this.#e,this.#m],r=a&&{row:o.indexAt(a[1]),column:i.indexAt(a[0])};for(let m of[this.#r,r])m&&!this.#n&&ie(e,m,o,i);let s=r??this.#r,l=s&&t&&ae(t,s.row,s.column),c=s?i.toPixel(s.column+1):-1,d=s?o.toPixel(s.row+.5):-1,h=r||c>0&&c<=i.pixels+1&&d>0&&d<=o.pixels;if(!s||!t||l===void 0||!h){this.#t.hide();return}let p=(m,f,{pool:y})=>{let g=m-m%y;return{start:g,stop:Math.min(f.size,g+y)}},b=this.#f(p(s.row,o,t.rows),p(s.column,i,t.columns));this.#t.show(b,t.exact?.[l],c+6,Math.min(d,o.pixels))}};function de(n,e,{pool:t,columns:o,gap:i},a){let r=n.querySelector("img"),s=t.map((f,y)=>Math.ceil((e[y]??1)/f)),l=s.reduce((f,y)=>f*y,1),c=Math.ceil(l/o),[d,h]=["width","height"].map(f=>Number(r.getAttribute(f))),[p,b]=[(d+i)/o,(h+i)/c],m=u("div",{class:"nbt-open-panel",style:"position:absolute;outline:2px solid #2f6fb7;border-radius:1px;pointer-events:none"});return n.append(m),Object.assign(n.style,{position:"relative",cursor:"pointer",width:"fit-content"}),r.addEventListener("click",f=>{let y=Math.floor(f.offsetX*d/r.clientWidth/p),g=Math.floor(f.offsetY*h/r.clientHeight/b)*o+y;if(g>=l)return;let v={start:e.map(()=>0),stop:[...e]};for(let x=s.length-1;x>=0;x--){let[C=1,$=1,fe=1]=[s[x],t[x],e[x]],K=g%C*$;[v.start[x],v.stop[x]]=[K,Math.min(fe,K+$)],g=Math.floor(g/C)}a(v)}),f=>{let y=f.reduce((v,x,C)=>v*(s[C]??1)+Math.floor(x/(t[C]??1)),0),g=(v,x)=>`${100*v/x}%`;Object.assign(m.style,{left:g(y%o*p,d),top:g(Math.floor(y/o)*b,h),width:g(p-i,d),height:g(b-i,h)})}}var Ce=576,He=320,Pe=80;function Ae({shape:n,axes:e,rank:t}){return({start:o,stop:i})=>{let a=Array.from({length:t},()=>"0");return e.forEach((r,s)=>{let[l=0,c=0]=[o[s],i[s]];a[r]=c-l===1?`${l}`:c-l===n[s]?":":`${l}:${c}`}),`[${a.join(", ")}]`}}function me(n,e){let{card:t}=n,o=t.querySelector(":scope > .nbt-figure"),i=e.shape.length>2,a=Ae(e),r=()=>{let g=o.clientWidth?o.clientWidth-Pe:1/0;return Math.max(120,Math.min(i?He:Ce,g))},s=new R(n,e.shape,e.home,r(),a),l=new ResizeObserver(()=>s.setWidth(r()));l.observe(o),n.signal.addEventListener("abort",()=>l.disconnect());let c=u("code",{class:"place"}),d=u("span",{class:"muted"}),h=u("span",{class:"zoom"},w("\u2212","zoom out",()=>s.zoomBy(1/3)),w("+","zoom in",()=>s.zoomBy(3)),w("fit","show the whole slice",()=>s.reset())),[p,b]=o.children;[p.slot,b.slot]=["drawing","caption"];let m=u("slot",{name:"caption"}),f=u("div",{class:"row small"},s.caption,c,d);t.firstElementChild?.append(M(u("span"),h));let y=g=>{};if(i){let g=Ie(n,e,s,p);y=g.show;let v=u("div",{class:"slice"},g.element,s.element),x=u("div",{class:"beside"},u("slot",{name:"drawing"}),v);f.prepend(u("span",{class:"muted"},"slice")),M(o,x,m,f)}else f.prepend(m),M(o,s.element,f);return s.onChange=()=>{y(s.leading);let g=!i&&s.atHome;m.hidden=!i&&!g,s.caption.hidden=c.hidden=g,c.textContent=a(s.visible),d.hidden=!e.current,d.className=s.drifted?"warning":"muted",d.textContent=s.drifted?"current values, changed since this card":g?"zoom shows current values":"current values"},s.onChange(),s}function Ie(n,e,t,o){let i=e.shape.slice(0,-2).map((c,d)=>I(`axis ${e.axes[d]}`,c,h=>{t.setLeading(t.leading.with(d,h)),l(t.leading)})),a=async c=>{if(t.setLeading(c.start.slice(0,-2)),e.panels.pool.every(p=>p===1))return;let d=t.leading,h=(await n.ask("probe",c))?.index;h&&t.leading===d&&t.setLeading(h.slice(0,-2))},r=o.querySelector(".nbt-picture"),s=de(r,e.shape,e.panels,a),l=c=>{s(c);for(let[d,h]of i.entries())h.show(c[d]??0)};return{element:u("div",{class:"row"},...i.map(c=>c.element)),show:l}}function ue(n,e,t){let o=new WeakSet,i=async s=>{let l=/nbt-gap-(\d+)-(\d+)-(\d+)/.exec(s.className)?.slice(1).map(Number);if(o.has(s))return;o.add(s);let c=await n.ask("nodes",{nodes:l});if(o.delete(s),!c)return;let d=u("template");d.innerHTML=c.html,a(d.content),s.replaceWith(d.content)},a=s=>{for(let l of s.querySelectorAll(".nbt-gap"))T(l,"show more",()=>i(l));for(let l of s.querySelectorAll("[class^=nbt-sequence-]")){let c=Number(l.className.slice(13));T(l,"open this sequence",()=>t(c))}};a(e);let r=({target:s})=>{let l=s,c=l.querySelector(":scope > div > .nbt-gap:only-child");l.open&&c&&i(c)};e.addEventListener("toggle",r,!0)}function pe(n,e){let{card:t}=n,o=t.firstElementChild,i=e.picture&&me(n,e.picture),a=X(n),r=e.sequences?J(n,e.sequences):void 0,s=t.querySelector(".nbt-tree");s&&r&&ue(n,s,r);let l=({children:[c,...d],index:h})=>{c===void 0?i?.jumpTo(h):/^\d+$/.test(c)?r?.(Number(c)).goTo({children:d,index:h}):a.get(c)?.().goTo({children:d,index:h})};return o.querySelectorAll(".nbt-finding").forEach((c,d)=>{let h=e.findings[d];h&&T(c,"jump to it",()=>l(h))}),e.unfinished&&o.append(M(u("span"),F(n))),l}var he=Symbol.for("nbtensor.mounted");function q(n,e){n[he]?.stop();for(let m of n.querySelectorAll(".nbt-status"))m.remove();let t=n.innerHTML,o,i=!1,a,r=new Map,s=u("div",{class:"nbt-status",role:"status",style:"font-size:11px;line-height:16px;color:#b47300"}),l=m=>{s.textContent=m,s.parentNode!==n&&n.append(s)},c=m=>{i||(i=!0,o?.abort(),o&&(n.innerHTML=t),n.classList.remove("nbt-live"),m?l(m):s.remove())},d=async(m,f)=>{let y=g=>!i&&(o||n.matches(":hover"))&&l(g);try{let g=await e.request(m,f,y);return i?void 0:(s.textContent="",g)}catch(g){if(!(g instanceof S))throw g;g.final?c(g.message):i||l(g.message);return}},h=(m,f)=>{let y=q(m,{request:(g,v={},x)=>e.request("child",{key:f,method:g,params:v},x)});return o?.signal.addEventListener("abort",()=>y.stop()),y},p=async(m="open")=>{let f=await d(m);if(!f)return;f.card&&(t=ze(f.card)),(o||f.card)&&(n.innerHTML=t),o?.abort(),o=new AbortController;let y={card:n,signal:o.signal,choices:r,ask:d,reopen:p,child:h};f.kind==="memory"?U(y,f):a=pe(y,f),n.classList.add("nbt-live")},b=p();return n[he]={stop:c},{stop:c,goTo:m=>{b.then(()=>a?.(m))}}}function ze(n){let e=u("template");return e.innerHTML=n,e.content.firstElementChild?.innerHTML??""}var Wt=()=>{let n;return{initialize({model:e}){let t=new AbortController;return n=new P(e,t.signal),e.get("_token")&&D(n,e.get("_token"),q,t.signal),()=>t.abort()},render({model:e,el:t}){return j(n,t,e.get("_card"),q)}}};export{Wt as default};
